import { readFileSync, statSync } from "node:fs";
import type { Call } from "../agents/call.ts";
import { resolvePath } from "../config/settings-files.ts";
import { Refusal } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import { limits, pastLimit } from "../schemas/limits.ts";

const SIGNATURES = {
  "image/png": /^\x89PNG/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8/,
  "image/webp": /^RIFF.{4}WEBP/s,
};

/** Images are read now, so that a message that waits does not depend on the files staying. */
export function readImages({ caller }: Call, paths: string[] = []): Prompt["images"] {
  let bytes = 0;
  return paths.map((given) => {
    const path = resolvePath(given, caller.folder, caller.env);
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile())
      throw new Refusal("not_found", `images: there is no file ${path}. Give the path of an image.`, path);
    bytes += stats.size;
    if (bytes > limits.imageBytes.most)
      throw new Refusal("past_limit", `images: ${path} goes ${pastLimit("imageBytes")}. Scale it down.`, path);
    const data = readFileSync(path);
    const [mimeType] = Object.entries(SIGNATURES).find(([, start]) => start.test(data.toString("latin1", 0, 12))) ?? [];
    if (!mimeType)
      throw new Refusal(
        "invalid_input",
        `images: ${path} is not a PNG, JPEG, GIF or WebP image. Convert it to one.`,
        path,
      );
    return { path, mimeType, base64: data.toString("base64") };
  });
}
