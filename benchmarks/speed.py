"""Times every feature beside its fastest peers, and writes docs/speed.md.

python benchmarks/speed.py DATA_FOLDER                    # the sections that have no result yet
python benchmarks/speed.py DATA_FOLDER --only decoding    # these, again
python benchmarks/speed.py DATA_FOLDER --toy              # a rehearsal, whose figures mean nothing

docs/performance.md describes the method, and says where the files of DATA_FOLDER come from.
"""

import argparse
import importlib
import os
import sys
import time
import traceback
from datetime import date
from pathlib import Path

from measuring import corpora, table
from measuring.results import Report

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/speed.md"
SECTIONS = {  # a module of sections/, and the files that it reads
    "preparation": corpora.MULTI30K_FILES,
    "translation": corpora.MULTI30K_FILES,
    "mass": corpora.MULTI30K_FILES,
    "zoo": [corpora.REVIEWS],
    "encoders": [corpora.REVIEWS],
    "fine-tuning": [corpora.SST2, corpora.MRPC],
    "overheads": corpora.MULTI30K_FILES,
    "prediction": [corpora.SST2, corpora.REVIEWS],
    "decoding": [*corpora.MULTI30K_FILES, corpora.ARTICLES, corpora.HIGHLIGHTS],
    "continuation": [corpora.ARTICLES],
}
MODULES = {"mass": "mass_pretraining", "fine-tuning": "fine_tuning"}


def measure(name: str, data: Path, work: Path, toy: bool) -> Report:
    # These load torch, which rewriting the table does not need.
    from common import machine
    from measuring import limit
    from measuring.workspace import Workspace

    section = importlib.import_module(f"sections.{MODULES.get(name, name)}")
    start, before = time.perf_counter(), limit.product_rates()
    with Workspace.open(data, work, toy) as space:
        contests = list(section.measure(space))
    limits = {kind: max(rate, before[kind]) for kind, rate in limit.product_rates().items()}
    return Report(name, machine(), date.today().isoformat(), time.perf_counter() - start, limits, contests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA_FOLDER")
    add("--only", nargs="+", choices=SECTIONS, metavar="SECTION", help=", ".join(SECTIONS))
    add("--work", type=Path, default=ROOT / "runs/speed", help="keeps results, data and models (default: runs/speed)")
    add("--toy", action="store_true", help="tiny sizes; works in WORK/toy, and leaves docs/ alone")
    args = parser.parse_args()

    work = (args.work / "toy" if args.toy else args.work).resolve()
    results = {name: work / "results" / f"{name}.json" for name in SECTIONS}
    wanted = args.only or [name for name, path in results.items() if not path.exists()]
    if missing := sorted({file for name in wanted for file in SECTIONS[name] if not (args.data / file).is_file()}):
        parser.error(f"{args.data} lacks {', '.join(missing)}")

    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # gpu.py times a GPU
    failed = []
    for name in wanted:
        print(f"Measuring {name}", file=sys.stderr)
        try:
            report = measure(name, args.data.resolve(), work, args.toy)
        except (Exception, SystemExit):  # the other sections need not be lost
            traceback.print_exc()
            failed.append(name)
        else:
            report.save(results[name])
            print(table.page([report]), flush=True)

    reports = [Report.read(path) for path in results.values() if path.exists()]
    # A part of the table must not replace the whole.
    page = PAGE if len(reports) == len(SECTIONS) and not args.toy and not failed else work / PAGE.name
    if reports:
        page.write_text(table.page(reports), "utf-8")
        print(f"Wrote {page}, with {len(reports)} of {len(SECTIONS)} sections", file=sys.stderr)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
