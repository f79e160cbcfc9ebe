export const codex = { prepare: () => ({}) };
