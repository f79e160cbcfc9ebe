/** A long text's head and tail, with a line between them that says what was left out and, in `rest`, how to get it. */
export function clip(text: string, room: number, rest = ""): string {
  if (text.length <= room) return text;
  const [head, tail] = [Math.ceil(room * 0.6), Math.floor(room * 0.4)];
  const gap = `[… ${text.length - room} characters left out${rest && `; ${rest}`} …]`;
  return `${text.slice(0, head)}\n${gap}\n${text.slice(-tail)}`.toWellFormed();
}

export function oneLine(text: string, room: number): string {
  const line = text
    .slice(0, room * 4)
    .replace(/\s+/g, " ")
    .trim();
  return line.length > room ? `${line.slice(0, room - 1)}…`.toWellFormed() : line;
}

export function counted(count: number, noun: string): string {
  return `${String(count).replace(/\B(?=(\d{3})+$)/g, ",")} ${noun}${count === 1 ? "" : "s"}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

/** A tool call in a line: its name, and the command or path that it acts on. */
export function describeCall(name: string, input: unknown): string {
  const { command, cmd, path, file_path, filePath } = Object(input);
  const subject = command ?? cmd ?? path ?? file_path ?? filePath ?? input ?? "";
  return oneLine(`${name} ${typeof subject === "string" ? subject : JSON.stringify(subject)}`, 160);
}

/** Names for a message, cut short if they are many. */
export function someOf(names: string[], most = 20): string {
  const more = names.length - most;
  return names.slice(0, most).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

export type Paragraph = string | false | undefined;

/** Joins those of the texts that are there, with a blank line between them. */
export function paragraphs(...texts: Paragraph[]): string {
  return texts.filter(Boolean).join("\n\n");
}

/** One word for a POSIX shell. It has no backslash outside quotes, with which Codex would match none of its rules. */
export function shellQuote(word: string): string {
  return `'${word.replaceAll("'", `'"'"'`)}'`;
}

/** Nothing if the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
