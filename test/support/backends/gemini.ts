export const gemini = { prepare: () => ({}) };
