"""The whole path in a minute: facts, training, export, a server, and gRPC calls."""

import socket
import tempfile
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import linkwell
from linkwell.cli.terminal import progress_display, say
from linkwell.demo.geography import geography
from linkwell_core.graph.facts import Fact
from linkwell_core.rules.evidence import in_words
from linkwell_core.system.files import check_new_folder, write_bytes
from linkwell_serving.bench.sizing import serve_command, started_server
from linkwell_serving.types import DEFAULT_HOST

# Left out of the facts, and then asked for.
_HIDDEN = (
    Fact("Kyoto", "country", "Japan"),
    Fact("Kraków", "currency", "złoty"),
    Fact("Recife", "language", "Portuguese"),
    Fact("Marrakesh", "continent", "Africa"),
    Fact("Salzburg", "language", "German"),
    Fact("Perth", "currency", "Australian dollar"),
)
_NEW, _OF_THE_NEW = Fact("Kobe", "country", "Japan"), Fact("Kobe", "currency", "yen")


def run_demo(out: Path | None, keeps_serving: bool) -> None:
    if out:
        check_new_folder(out)
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        data, run, bundle = folder / "facts.tsv", folder / "run", folder / "bundle"
        facts = [fact for fact in geography() if fact not in _HIDDEN]
        write_bytes(data, "".join("\t".join(fact) + "\n" for fact in facts).encode())
        say(f"1. Wrote {len(facts):,} facts about cities, such as {_shown(facts[3])},")
        say(f"   and left out {len(_HIDDEN)} true ones.")

        with progress_display() as on_progress:
            result = linkwell.train(data, run, model="complex", on_progress=on_progress)
        test = result.evaluations["test"]
        say(f"2. Trained a model. On {test.facts} test facts, it put the right answer first")
        say(f"   {test.as_served.hits_at_1:.0%} of the time (MRR {test.as_served.mrr:.3f}).")
        linkwell.export(run, bundle)
        say("3. Exported it to ONNX, and checked it against PyTorch.")
        with socket.create_server((DEFAULT_HOST, 0)) as probe:
            http_port = probe.getsockname()[1]
        options = ["--device=cpu", f"--journal={Path(scratch, 'journal.db')}"]
        options += [f"--http-port={http_port}"] * keeps_serving
        with started_server(serve_command(bundle, options)) as (_, port):
            address = f"{DEFAULT_HOST}:{port}"
            say(f"4. Serving on {address}. Asking for the facts left out, over gRPC:")
            with linkwell.connect(address) as client:
                right = _ask(client, _HIDDEN)
                say(f"   {right} of {len(_HIDDEN)} right.")
                say(f"5. Adding a new city to the running server, as {_shown(_NEW)}:")
                client.add_facts([_NEW])
                _ask(client, [_OF_THE_NEW])
            if keeps_serving:
                _explore(http_port)
    say("Now your own file: linkwell train facts.tsv --out run")


def _ask(client: linkwell.LinkPredictor, facts: Sequence[Fact]) -> int:
    say()
    right = 0
    for head, relation, truth in facts:
        [best] = client.predict_tail(head, relation, k=1, explain=True)
        right += best.entity == truth
        verdict = "right" if best.entity == truth else f"wrong, it is {truth}"
        question = _shown(Fact(head, relation, "?"))
        say(f"   {question:<26} {best.entity}, probability {best.probability:.2f}: {verdict}")
        say(f"      {in_words((best.evidence or [])[:1])}")
    say()
    return right


def _explore(port: int) -> None:
    head, relation, _ = _HIDDEN[0]
    url = f"http://{DEFAULT_HOST}:{port}/#{urlencode({'entity': head, 'relation': relation})}"
    with suppress(KeyboardInterrupt):
        say(f"6. Explore it at {url} until you press Ctrl-C.")
        webbrowser.open(url)
        threading.Event().wait()


def _shown(fact: Fact) -> str:
    return f"({', '.join(fact)})"
