"""Where the bundle's programs start."""

import os
import sys

from annotator.cli import main

if sys.platform == "linux":
    # PyInstaller has put the bundle's libraries on this path. A browser or an editor that the window starts must not
    # load those, and the training process is told to set the path again for itself.
    del os.environ["LD_LIBRARY_PATH"]
    if "LD_LIBRARY_PATH_ORIG" in os.environ:
        os.environ["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH_ORIG"]
    os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"

main()
