"""`runbus`: a supervisor, and the workers and the scheduler that are its children.

- A job is claimed in `worker/claimer.py`, run in `worker/thread_pool.py`, and its outcome is
  stored by `worker/in_flight.py`. `worker/worker.py` is the loop around the three.
- A crashed child is noticed by its supervisor, in `supervisor/supervised_child.py`.
- A crashed host stops beating (`supervisor/heartbeat.py`), which any scheduler notices
  (`Scheduler._rescue`). Either way, `process/rescue.py` gives the jobs back.
"""
