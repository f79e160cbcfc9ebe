import { log } from "../log.ts";
import type { Child } from "../processes/start.ts";
import { parseJson } from "../text.ts";

export const LARGEST_MESSAGE: number = 128 * 2 ** 20;
const LINE_FEED = 10;

/** Splits on LF bytes alone: readline also splits at U+2028, which JSON strings may hold. */
export async function* lines(bytes: AsyncIterable<Uint8Array>, tooLong?: () => Promise<void>): AsyncGenerator<string> {
  let parts: Uint8Array[] = [];
  let size = 0;
  for await (let chunk of bytes) {
    for (let end = chunk.indexOf(LINE_FEED); end >= 0; end = chunk.indexOf(LINE_FEED)) {
      yield Buffer.concat([...parts, chunk.subarray(0, end)]).toString();
      parts = [];
      size = 0;
      chunk = chunk.subarray(end + 1);
    }
    parts.push(chunk);
    size += chunk.length;
    if (size > LARGEST_MESSAGE) return await tooLong?.();
  }
}

/** The JSON objects that a process prints, one a line. Any other line goes to `printed`, and then to the log. */
export async function* readMessages(child: Child, printed?: (line: string) => void): AsyncGenerator<object> {
  const tooLong = (): Promise<void> => {
    log(`process ${child.pid} sent a message of over ${LARGEST_MESSAGE} bytes and was ended`);
    return child.end();
  };
  for await (const line of lines(child.stdout, tooLong)) {
    const message = parseJson(line);
    if (typeof message === "object" && message !== null) yield message;
    else if (line.trim()) {
      printed?.(line);
      log(`process ${child.pid} printed: ${line}`);
    }
  }
}

export function writeMessage(child: Child, message: object): void {
  child.write(`${JSON.stringify(message)}\n`);
}
