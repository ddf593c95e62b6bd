"""Runs before nodeprobe, in its process, and plants faults in whatever threads it starts."""

import inspect
import json
import os
import sys
import threading

CENSUS = "/run/threads.jsonl"
SECRET = "hunter2"


def plant(*, in_work=lambda name: False, at_start=lambda name: False):
    """Each argument picks threads by name.

    `in_work` fails once in each function that such a thread calls to do its work. `at_start`
    fails before the thread's own code can catch anything.
    """
    start, struck = threading.Thread.start, set()

    def note(**fields):
        with open(CENSUS, "a") as census:
            census.write(json.dumps(fields) + "\n")

    def sabotaged_start(thread):
        run, starter = thread.run, sys._getframe(1).f_globals["__name__"]
        note(name=thread.name, starter=starter)

        def strike(frame, event, _argument):
            module, caller = frame.f_globals["__name__"], frame.f_back.f_globals["__name__"]
            # A collection may run a weak reference's callback, or close a generator, at any time.
            is_work = module.startswith(("nodeprobe.", "contextlib"))
            is_work &= not frame.f_code.co_flags & inspect.CO_GENERATOR
            if event == "call" and is_work and caller == starter != module:
                sys.setprofile(None)
                if (work := (thread.name, frame.f_code.co_qualname)) not in struck:
                    struck.add(work)
                    note(name=thread.name, starter=starter, struck=work[1])
                    raise KeyError(SECRET)

        def sabotaged_run():
            if at_start(thread.name):
                raise KeyError(SECRET)
            if in_work(thread.name):
                sys.setprofile(strike)
            run()

        thread.run = sabotaged_run
        start(thread)

    os.close(os.open(CENSUS, os.O_CREAT | os.O_TRUNC))
    threading.Thread.start = sabotaged_start
