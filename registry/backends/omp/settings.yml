# Laid over the user's own omp settings, for deleg8's processes only.

# These run code or write files where the gate cannot see it.
eval: { py: false, js: false }
task: { maxRecursionDepth: 0 }
lsp: { enabled: false }
launch: { enabled: false }
debug: { enabled: false }
astEdit: { enabled: false }
browser: { enabled: false }
computer: { enabled: false }
github: { enabled: false }
security: { enabled: false }
generate_image: { enabled: false }
speechgen: { enabled: false }
autolearn: { enabled: false }
advisor: { enabled: false }
memory: { backend: "off" }
worktree: { clone: false }
dev: { autoqa: false }

# A repository's .mcp.json and .envrc name programs that would run outside the sandbox.
mcp: { enableProjectConfig: false }
bash:
  direnv: "off"
  # A lock is freed at the tool's result, so a command must have ended by then.
  autoBackground: { enabled: false }
async: { enabled: false }

# Every tool is called by its own name, and only when its turn comes.
tools:
  xdev: false
  speculativeExecution: { enabled: false }

# Nobody is there to answer, and no word in a prompt switches a mode on.
ask: { enabled: false }
plan: { enabled: false }
goal: { enabled: false }
magicKeywords: { enabled: false }

# A limit that resets later than this is reported, not slept through.
retry: { maxDelayMs: 10000, waitForUsageReset: false }
