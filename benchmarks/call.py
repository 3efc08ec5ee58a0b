"""python call.py FILE: calls the function that is pickled in the file, and replaces it with the result."""

import pickle
import sys
from pathlib import Path

if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    exchange.write_bytes(pickle.dumps(pickle.loads(exchange.read_bytes())()))
