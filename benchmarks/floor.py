"""Less than upstream's merger of 2026 does: `floor.py BASE INCREMENTAL PICKLED_BASE OUTPUT`.

That merger needs a built TensileLite, so this only reads and writes YAML with the same calls of PyYAML. It takes both
files event by event as `load_yaml_stream` does, but builds no values. It dumps the base as `writeYAML` does.
"""

import pickle
import sys
from pathlib import Path

import yaml

*inputs, pickled_base, output = map(Path, sys.argv[1:])
for path in inputs:
    with path.open() as stream:
        loader = yaml.CSafeLoader(stream)
        while loader.get_event():
            pass
with output.open("w") as stream:
    yaml.dump(pickle.loads(pickled_base.read_bytes()), stream, Dumper=yaml.CSafeDumper, default_flow_style=None)
