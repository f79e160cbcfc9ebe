# Laid over the user's own omp settings, for deleg8's processes only. Which tools there are is decided in shim/tools.ts.

# These act by themselves, with no tool call for the gate to see.
lsp: { enabled: false }
autolearn: { enabled: false }
advisor: { enabled: false }
memory: { backend: "off" }
worktree: { clone: false }
dev: { autoqa: false }
bash:
  # A repository's .envrc would run outside the sandbox.
  direnv: "off"
  # A lock is freed at the tool's result, so a command must have ended by then.
  autoBackground: { enabled: false }
async: { enabled: false }

# omp's instructions would still speak of these.
eval: { py: false, js: false }
task: { maxRecursionDepth: 0 }
launch: { enabled: false }
astEdit: { enabled: false }
browser: { enabled: false }
computer: { enabled: false }
security: { enabled: false }

# Every tool is called by its own name, and only when its turn comes.
tools:
  xdev: false
  speculativeExecution: { enabled: false }

# Nobody is there to answer, and no word in a prompt switches a mode on.
plan: { enabled: false }
goal: { enabled: false }
magicKeywords: { enabled: false }

# A limit that resets later than this is reported, not slept through.
retry: { maxDelayMs: 10000, waitForUsageReset: false }
