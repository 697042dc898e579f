"""The changes of logic in the history of one of AMD's repositories."""

import subprocess
from functools import cached_property

LOGIC = ":(glob)**/Logic/**/*.yaml"
SINCE = "--since=2023-01-01T00:00Z"


class History:
    def __init__(self, repository):
        self.repository = repository

    def git(self, *words):
        return subprocess.run(["git", "-C", self.repository, *words], capture_output=True, check=True).stdout

    @cached_property
    def sizes(self):
        listing = self.git("cat-file", "--batch-all-objects", "--batch-check").decode()
        return {name: int(size) for name, _, size in map(str.split, listing.splitlines())}

    @cached_property
    def present(self):
        """A partial clone lacks the big blobs. None stands for no file."""
        return {None, *self.sizes}

    def blobs(self, names):
        command = ["git", "-C", self.repository, "cat-file", "--batch"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
            for name in names:
                reader.stdin.write(f"{name}\n".encode())
                reader.stdin.flush()
                size = int(reader.stdout.readline().split()[2])
                yield reader.stdout.read(size + 1)[:-1]

    def commits(self, *revisions):
        """Each commit that is no merge, with the blobs before and after it of each file that it changes."""
        options = (SINCE, "--no-merges", "--full-history", "--raw", "--no-abbrev", "--no-renames", "--format=%x01%H")
        for record in self.git("log", *options, *revisions, "--", LOGIC).decode().split("\x01")[1:]:
            if changes := raw_changes(record):
                yield record[:40], changes


def raw_changes(listing):
    lines = (line.split("\t") for line in listing.splitlines() if line.startswith(":"))
    return {path: tuple(name if name.strip("0") else None for name in raw.split()[2:4]) for raw, path in lines}
