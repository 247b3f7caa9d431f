"""Reduces text to what survives every way of logging it.

Terminals wrap a message anywhere, even inside a word, and engines quote it several times over.
So case, white space, quotes and backslashes are dropped from both the log and the phrases sought.
"""

from __future__ import annotations

import re
import string

# "$" keeps a text from shrinking as it grows past a code, which offset_of relies on.
COLOUR = re.compile(rb"\x1b(?:\[[0-9;?]*(?:[A-Za-z]|$)|\(B)")
# A progress bar's carriage return ends a message as a newline does.
RETURN = re.compile(rb"\r\r*\n?")
ESCAPE = re.compile(rb"\\(?:[rt]|u00(?:3c|3e|26|22|27|0d)|(?:u001b|x1b|033)\[[0-9;]*[A-Za-z])")
ESCAPED_NEWLINE = re.compile(rb"\\(?:n|u000a)")
LINE_PREFIX = re.compile(
    rb"""\n(?: \ {0,5}\d{1,6}:\                          # srun --label
             | \[(?:rank|default)?\d{1,6}\](?::\ ?|\ )   # PyTorch, MPICH
             | \[\d+,\d+\]<std(?:out|err)>:              # mpirun --tag-output
             | \(\w+\ pid=\d+[^)\n]{0,40}\)\             # Ray, vLLM
             | \d{4}-[\d:.TZ+-]{15,32}\ std(?:out|err)\ [FP]\   # CRI
         )+""",
    re.VERBOSE,
)
# What the hook repaired or only noted did not fail the job, whatever its evidence quotes.
HOOK_REMARK = re.compile(
    rb"hpc-hook: (?:repaired|info): [^\n\]]{0,300}"
    rb"(?:\](?:\n(?:  evidence:|  remedy:|  possible:| {12}).*)*)?"
)
# The settings that a remedy names are not the job's.
HOOK_REMEDY = re.compile(rb"  (?:remedy:   \((?:admin|user)\)|possible:) .{0,400}")
# Joining "errno = 1" to a time stamp on the next line would give another number.
NUMBERS_MEETING = re.compile(rb"\n(?=\d)(?<=\d\n)")
NUMBER_BREAK = b";"

LOWER_CASE = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
DROPPED = bytes(range(33)) + b"\"'`\\<>&" + bytes(range(127, 256))


def squeeze(log: bytes) -> bytes:
    log = RETURN.sub(b"\n", COLOUR.sub(b"", log.translate(None, b"\0")))
    if b"\\" in log:
        log = ESCAPE.sub(b"", ESCAPED_NEWLINE.sub(b"\n", log))
    log = LINE_PREFIX.sub(b"\n", log)
    if b"hpc-hook: " in log:
        log = HOOK_REMEDY.sub(b"", HOOK_REMARK.sub(b"", log))
    return squeeze_words(NUMBERS_MEETING.sub(NUMBER_BREAK, log))


def squeeze_words(words: bytes) -> bytes:
    return words.translate(LOWER_CASE, DROPPED)


def offset_of(log: bytes, position: int) -> int:
    """Where in `log` the byte at `position` of its squeezed form came from."""
    low, high = 0, len(log)
    while low < high:
        middle = (low + high) // 2
        # Each byte of the log adds at most one, so the excess says how far to go at least.
        excess = len(squeeze(log[: middle + 1])) - position - 1
        if excess >= 0:
            high = max(middle - excess, low)
        else:
            low = min(middle - excess, high)
    return low
