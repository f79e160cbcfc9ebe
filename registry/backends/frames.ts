import { log } from "../log.ts";
import type { Child } from "../processes/start.ts";
import { parseJson } from "../text.ts";

export const LARGEST_FRAME: number = 128 * 2 ** 20;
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
    if (size > LARGEST_FRAME) return await tooLong?.();
  }
}

/** The JSON objects that a process prints, one a line. Any other line goes to `printed`, and then to the log. */
export async function* readFrames(child: Child, printed?: (line: string) => void): AsyncGenerator<object> {
  const tooLong = (): Promise<void> => {
    log(`process ${child.pid} sent a frame of over ${LARGEST_FRAME} bytes and was ended`);
    return child.end();
  };
  for await (const line of lines(child.stdout, tooLong)) {
    const frame = parseJson(line);
    if (typeof frame === "object" && frame !== null) yield frame;
    else if (line.trim()) {
      printed?.(line);
      log(`process ${child.pid} printed: ${line}`);
    }
  }
}

export function writeFrame(child: Child, frame: object): void {
  child.write(`${JSON.stringify(frame)}\n`);
}
