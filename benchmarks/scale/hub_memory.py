"""Peak memory of training and export on a star, whose hub is the tail of every fact."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def peak_gigabytes(*arguments: object) -> float:
    process = subprocess.Popen([sys.executable, "-m", "linkwell", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"linkwell {arguments[0]} failed")
    return usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("links", type=int, nargs="+")
    for links in parser.parse_args().links:
        with tempfile.TemporaryDirectory() as folder:
            facts, run, bundle = (Path(folder, name) for name in ("facts.tsv", "run", "bundle"))
            facts.write_text("".join(f"e{n}\ttype\thub\n" for n in range(links)))
            training = peak_gigabytes("train", facts, "--out", run, "--time-limit", "40s")
            export = peak_gigabytes("export", run, "--out", bundle)
        print(f"{links:,} links: train {training:.2f} GB, export {export:.2f} GB")


if __name__ == "__main__":
    main()
