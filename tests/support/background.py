from support import jobs
from support.waiting import wait_until


class Background:
    """A `lockstep run` whose standard error can be read while it runs."""

    def __init__(self, folder, arguments, **options):
        self.log = folder / "stderr.txt"
        with self.log.open("w") as log:
            self.process = jobs.start([jobs.LOCKSTEP, "run", *arguments], stderr=log, **options)

    def said(self):
        return self.log.read_text(errors="replace")

    def wait_to_say(self, text):
        wait_until(lambda: text in self.said() or self.process.poll() is not None)
        assert text in self.said()

    def finish(self):
        result = jobs.finish(self.process)
        result.stderr = self.said()
        return result
