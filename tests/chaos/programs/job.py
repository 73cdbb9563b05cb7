"""A command for `tranche run`, which works until SIGTERM. Usage: JOURNAL NAME REVISION NAP_SECONDS"""

import signal
import sys

from work import Journal, Work


def is_ended_within(seconds):
    return signal.sigtimedwait([signal.SIGTERM], seconds) is not None


def work_until_ended(work, nap):
    value = 0
    while True:
        work.churn()
        for addend in range(4):
            value = work.step(value, addend)
            if is_ended_within(0.15):
                return
        if is_ended_within(nap):
            return


# With a handler, Tranche leaves the process attached to MPS when it passes the signal on.
signal.signal(signal.SIGTERM, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
journal = Journal(*sys.argv[1:4])
work_until_ended(Work(journal), float(sys.argv[4]))
journal.note("terminated")
