export const opencode = { prepare: () => ({}) };
