"""The command line, slowed so that a test can meet it at work.

Worker processes start however small the study, and each SVM's task takes a little longer.
"""

import time
from functools import partial

from neurotrait import cli
from neurotrait.execution import workers
from neurotrait.fmri.models.fitting import Svm


def after_a_pause(work):
    time.sleep(0.2)
    return work()


def main():
    plan_task = Svm.task

    def plan_slow_task(*arguments):
        task = plan_task(*arguments)
        return task._replace(work=partial(after_a_pause, task.work))

    Svm.task = plan_slow_task
    workers._START_SECONDS = 1e-9
    cli.main()
