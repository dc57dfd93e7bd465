"""Uses processes, threads and signals, and then crashes if it is given an argument."""

import ctypes
import faulthandler
import multiprocessing
import signal
import subprocess
import sys

if __name__ == "__main__":
    print([signal.getsignal(it) for it in (signal.SIGSEGV, signal.SIGABRT)], flush=True)
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(abs, [-1, -2]), flush=True)
    print(subprocess.run(["sh", "-c", "kill -SEGV $$"], check=False).returncode, flush=True)
    faulthandler.enable(open("/dev/null", "w", encoding="ascii"))  # noqa: SIM115
    if sys.argv[1:]:
        ctypes.string_at(0)
