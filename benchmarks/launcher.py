"""python launcher.py FILE PROGRAM ARGUMENTS: runs a program, and writes its peak kilobytes into the file.

Linux counts a parent's peak towards that of each program it starts, so the parent must be as small as this one.
"""

import os
import sys

if __name__ == "__main__":
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
    os.write(os.open(sys.argv[1], os.O_WRONLY), b"%d" % usage.ru_maxrss)
    sys.exit(status != 0)
