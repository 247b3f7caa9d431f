"""The hook itself"""

from hpc_hook.findings import Cause

HOOK_FAILED = Cause(
    "hook-failed",
    "the hook could not do its work, and the container starts without it",
    "(admin) run `hpc-hook check-config` and `hpc-hook doctor`",
)
SETTING_IGNORED = Cause(
    "setting-ignored",
    "a setting was not understood, and is ignored",
    "(admin) correct it; `hpc-hook check-config` prints every key",
)
EDIT_NOT_SUPPORTED = Cause(
    "edit-not-supported",
    "this engine does not let the hook make a change",
    "(user) make it with the engine's own flags, or start the container through hpc-hook-runtime",
)
VARIABLE_NOT_REPRESENTABLE = Cause(
    "variable-not-representable",
    "enroot's environment file cannot hold a variable, so it is not set",
    "(user) give it a plain name and a value of one line",
)
REPORT_FOLDER_UNFIT = Cause(
    "report-folder-unfit",
    "the folder for reports cannot take every user's, or shows them to the wrong group",
    "(admin) give reports.folder the mode 1777, or to reports.group with the mode 3777",
)
