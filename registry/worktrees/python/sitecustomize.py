"""Makes every Python in a worktree import the worktree's code.

An editable install names the user's checkout, and may lie in an environment that is not deleg8's to change. Python
runs this file at its start, because its folder is on PYTHONPATH.
"""

import os
import sys


def _paths_in_pth_files():
    for folder in filter(os.path.isdir, list(sys.path)):
        if folder.endswith("-packages"):
            for name in sorted(os.listdir(folder)):
                if name.endswith(".pth") and os.access(os.path.join(folder, name), os.R_OK):
                    with open(os.path.join(folder, name), "rb") as file:
                        yield from (os.fsdecode(line.rstrip()) for line in file if line.startswith(b"/"))


def _redirect(checkout, worktree):
    def within(path, folder):
        return (path + os.sep).startswith(folder + os.sep)

    # An environment in the checkout that was started by its full path holds libraries, not the user's code.
    own_prefix = os.path.realpath(sys.prefix)

    def moved(path):
        real = os.path.realpath(path)
        is_library = within(own_prefix, checkout) and within(real, own_prefix)
        if not within(real, checkout) or within(real, worktree) or is_library:
            return path
        return worktree + real[len(checkout) :]

    class WorktreeFinder:
        """Asks the other finders, and moves what they find in the checkout."""

        @classmethod
        def find_spec(cls, name, path=None, target=None):
            for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is None:
                    continue
                if not spec.has_location or moved(spec.origin) == spec.origin:
                    return spec
                if not os.path.exists(moved(spec.origin)):
                    raise ModuleNotFoundError(
                        "%s is only in the user's checkout (%s), and this worktree must not run that code"
                        % (name, spec.origin),
                        name=name,
                    )
                from importlib.util import spec_from_file_location

                return spec_from_file_location(name, moved(spec.origin))
            return None

    sys.path[:] = [moved(entry) for entry in sys.path]
    # A check cannot see the checkout. Python has then dropped these paths, and setuptools' finders would find nothing.
    sys.path.extend(moved(entry) for entry in _paths_in_pth_files() if moved(entry) not in [entry] + sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            for key, path in getattr(module, "MAPPING", {}).items():
                module.MAPPING[key] = moved(path)
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(moved, paths)
    sys.meta_path.insert(0, WorktreeFinder)


def _run_hidden_sitecustomize():
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop(__name__)
    try:
        import sitecustomize  # noqa: F401
    except ImportError:
        sys.modules[__name__] = this


if "DELEG8_WORKTREE" in os.environ:
    _redirect(os.environ["DELEG8_CHECKOUT"], os.environ["DELEG8_WORKTREE"])
_run_hidden_sitecustomize()
