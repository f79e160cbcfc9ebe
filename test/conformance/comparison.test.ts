import { places } from "./places.ts";
import { rules } from "./rules.ts";
import { conformance } from "./suite.ts";

// macOS has no watcher, so all that works there depends on comparing the tree.
const config = { watcher: false };
conformance("codex, by comparison", "codex", { config });
// Here the sandbox goes round the whole backend.
conformance("gemini, by comparison", "gemini", { config, parts: [rules, places] });
