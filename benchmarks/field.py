"""Plot held-out error against time for dictsel, SPAMS, scikit-learn and dictlearn.

This is the group "field" of targets.py, and takes the same options.
"""

import sys

from targets import main

if __name__ == "__main__":
    main(["field", *sys.argv[1:]])
