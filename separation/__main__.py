import sys

from separation.cli.main import main

sys.exit(main())
