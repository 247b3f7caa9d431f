"""workers.py HOW FOLDER: two workers hold /dev/nvidia0, and each makes the file FOLDER/PID."""

import multiprocessing
import os
import sys
import time


def work(folder, title=None):
    if title:
        import setproctitle

        setproctitle.setproctitle(title)
    with open("/dev/nvidia0"):
        open(f"{folder}/{os.getpid()}", "x").close()
        time.sleep(600)


def with_multiprocessing(method, *arguments):
    context = multiprocessing.get_context(method)
    workers = [context.Process(target=work, args=arguments) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def main(how, folder):
    if how == "rank":
        work(folder)
    elif how == "joblib":
        from joblib import Parallel, delayed

        Parallel(n_jobs=2)(delayed(work)(folder) for _ in range(2))
    elif how.startswith("titled-"):
        with_multiprocessing(how.removeprefix("titled-"), folder, "VLLM::EngineCore")
    else:
        with_multiprocessing(how, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
