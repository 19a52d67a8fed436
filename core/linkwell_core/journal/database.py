"""A journal in SQLite or PostgreSQL, through the same statements.

Every write begins by updating the one row of `linkwell_state`, and holds its lock until it commits.
So revisions have no gaps, and none becomes visible before an earlier one.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from linkwell_core.errors import InputError, SetupError, UnavailableError
from linkwell_core.graph.facts import Fact
from linkwell_core.journal.marks import Change, Mark, State

_WAIT_SECONDS = 5  # for a connection, a lock or a silent peer
_SQLITE_SETTINGS = "journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"
_POSTGRES_SETTINGS = (
    f"lock_timeout='{_WAIT_SECONDS}s'",
    # Or a writer that froze would keep the lock from all the others.
    f"idle_in_transaction_session_timeout='{6 * _WAIT_SECONDS}s'",
    "synchronous_commit=on",
)
_POSTGRES_OPTIONS = {
    "connect_timeout": _WAIT_SECONDS,
    "tcp_user_timeout": 1000 * _WAIT_SECONDS,
    "keepalives_idle": _WAIT_SECONDS,
}

_tables = sql.MetaData()
_state = sql.Table(
    "linkwell_state",
    _tables,
    sql.Column("journal", sql.Text, nullable=False),
    *(sql.Column(name, sql.BigInteger, nullable=False) for name in State._fields[1:]),
    sql.Column("one", sql.Integer, primary_key=True, autoincrement=False),
)
_changes = sql.Table(
    "linkwell_changes",
    _tables,
    sql.Column("revision", sql.BigInteger, primary_key=True),
    sql.Column("place", sql.Integer, primary_key=True),
    sql.Column("is_added", sql.Boolean, nullable=False),
    *(sql.Column(role, sql.Text, nullable=False) for role in Fact._fields),
)
_STATE = _state.c[State._fields]
_FACT = _changes.c[Fact._fields]
_READ_STATE = sql.select(*_STATE)
_READ_CHANGES = (
    sql.select(_changes.c.is_added, *_FACT)
    .where(_changes.c.revision > sql.bindparam("after"), _changes.c.revision <= sql.bindparam("to"))
    .order_by(_changes.c.revision, _changes.c.place)
)
_ADVANCE = (
    _state.update()
    .values(
        revision=_state.c.revision + sql.bindparam("writes"),
        erasures=_state.c.erasures + sql.bindparam("erasing"),
        size=_state.c.size + sql.bindparam("growth"),
    )
    .returning(*_STATE)
)


class Journal:
    """Threads may share it. A database that fails is an UnavailableError, and is tried again."""

    def __init__(self, address: str, *, create: bool) -> None:
        """`address` is a file, or a PostgreSQL URL."""
        self._engine = _engine(address, create)
        is_file = self._engine.name == "sqlite"
        # Without the password, which may also be among a URL's options.
        self._name = (
            address if is_file else str(self._engine.url.set(query={}, drivername="postgresql"))
        )
        if create:
            self._create()
        with self._transaction() as connection:
            if not sql.inspect(connection).has_table(_changes.name):
                raise InputError(f"{self} is not a journal; linkwell serve --journal makes one")

    def __str__(self) -> str:
        return self._name

    def state(self) -> State:
        with self._transaction() as connection:
            return State(*connection.execute(_READ_STATE).one())

    def changes(self, after: int, to: int) -> list[Change]:
        """Between two revisions, in their order."""
        with self._transaction() as connection:
            rows = connection.execute(_READ_CHANGES, {"after": after, "to": to}).all()
        return [Change(is_added, Fact(*fact)) for is_added, *fact in rows]

    def append(self, changes: Sequence[Change]) -> State:
        """As one revision, which is on disk when this returns."""
        with self._transaction() as connection:
            state = _advance(connection, 1, growth=len(changes))
            rows = [
                {"revision": state.revision, "place": place, "is_added": is_added, **fact._asdict()}
                for place, (is_added, fact) in enumerate(changes)
            ]
            connection.execute(_changes.insert(), rows)
        return state

    def pass_over(self, mark: Mark) -> None:
        """A journal restored from a backup must not give out revisions that a model has learnt."""
        behind = (_state.c.journal == mark.journal) & (_state.c.revision < mark.revision)
        with self._transaction() as connection:
            connection.execute(_state.update().where(behind).values(revision=mark.revision))

    def erase(self, is_erased: Callable[[Fact], bool]) -> int:
        """Every change to these facts, also from the database's files. Gives how many went."""
        keys = _changes.c.revision, _changes.c.place
        with self._transaction() as connection:
            rows = connection.execute(sql.select(*keys, *_FACT)).all()
        doomed = [{"own": row[0], "at": row[1]} for row in rows if is_erased(Fact(*row[2:]))]
        if doomed:
            with self._transaction() as connection:
                _advance(connection, 1, erasing=1, growth=-len(doomed))
                is_it = keys[0] == sql.bindparam("own"), keys[1] == sql.bindparam("at")
                connection.execute(_changes.delete().where(*is_it), doomed)
        is_file = self._engine.name == "sqlite"
        sweep = "PRAGMA wal_checkpoint(TRUNCATE)" if is_file else f"VACUUM FULL {_changes.name}"
        with self._transaction(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql(sweep)
        return len(doomed)

    def close(self) -> None:
        self._engine.dispose()

    def _create(self) -> None:
        """Of several servers that start together, one does each step, and the others fail at it."""
        first = State(uuid.uuid4().hex, 0, 0, 0)._asdict() | {"one": 1}
        steps: list[Any] = [
            sql.schema.CreateTable(own, if_not_exists=True) for own in (_state, _changes)
        ]
        with suppress(UnavailableError):
            self.state()
            return
        for step in (*steps, _state.insert().values(first)):
            with suppress(UnavailableError), self._transaction() as connection:
                connection.execute(step)
        self.state()

    @contextmanager
    def _transaction(self, **options: Any) -> Iterator[sql.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection.execution_options(**options)
                connection.commit()
        except SQLAlchemyError as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
            raise UnavailableError(f"cannot use the journal {self}: {cause}") from None


def _advance(connection: sql.Connection, writes: int, erasing: int = 0, growth: int = 0) -> State:
    values = {"writes": writes, "erasing": erasing, "growth": growth}
    return State(*connection.execute(_ADVANCE, values).one())


def _engine(address: str, create: bool) -> sql.Engine:
    if "://" not in address:
        path = Path(address).absolute()
        if not (path.is_file() or (create and path.parent.is_dir() and not path.exists())):
            reason = (
                "is a folder" if path.is_dir() else "is in no folder" if create else "is missing"
            )
            raise InputError(f"the journal {address} {reason}")
        url = sql.URL.create("sqlite", database=str(path))
        engine = sql.create_engine(url, connect_args={"timeout": _WAIT_SECONDS})
        settings = [f"PRAGMA {own}" for own in _SQLITE_SETTINGS]
    else:
        engine, settings = _postgres(address), [f"SET {own}" for own in _POSTGRES_SETTINGS]

    @sql.event.listens_for(engine, "connect")
    def prepare(connection: Any, _: Any) -> None:
        for setting in settings:
            connection.execute(setting)
        connection.commit()

    return engine


def _postgres(address: str) -> sql.Engine:
    try:
        url = sql.make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.drivername not in ("postgresql", "postgres"):
        raise InputError("--journal is a file, or a URL such as postgresql://USER@HOST/DATABASE")
    options = {name: value for name, value in _POSTGRES_OPTIONS.items() if name not in url.query}
    try:
        return sql.create_engine(url.set(drivername="postgresql+psycopg"), connect_args=options)
    except ImportError:
        raise SetupError(
            'a PostgreSQL journal needs the postgres extra: pip install ".[postgres]"'
        ) from None
