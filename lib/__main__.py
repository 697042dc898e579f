import sys

from tunemerge.cli import main

sys.exit(main())
