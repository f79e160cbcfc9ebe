import { z } from "zod";
import { lstat } from "../../files.ts";
import { Refusal } from "../../refusal.ts";
import type { Opening } from "../contract.ts";
import type { OpenCode } from "./process.ts";

const SessionInfo = z.object({ directory: z.string(), parentID: z.string().optional() });

/** OpenCode runs a stored conversation in the folder where it began, whichever folder ACP names. */
export async function ensureFolder(host: OpenCode, sessionID: string, { cwd, from }: Opening): Promise<void> {
  if (!from) return;
  const path = `/session/${encodeURIComponent(sessionID)}`;
  const { directory, parentID } = SessionInfo.parse(await (await host.http("GET", path)).json());
  if (parentID)
    throw new Refusal("invalid_input", `${sessionID} is a subagent's conversation. Use ${parentID}.`, sessionID);
  if (directory === cwd) return;
  // A folder that is gone has been renamed, and its conversation follows.
  if (!from.fork && lstat(directory))
    throw new Refusal(
      "invalid_input",
      `The conversation ${sessionID} belongs to ${directory}. Spawn with that as cwd.`,
      sessionID,
    );
  const move = { sessionID, destination: { directory: cwd }, moveChanges: false };
  const response = await host.http("POST", "/experimental/control-plane/move-session", move);
  if (response.ok) return;
  if (!from.fork)
    throw new Refusal(
      "backend_failed",
      `OpenCode could not move ${sessionID} from ${directory} to ${cwd}. Rename the folder back.`,
      sessionID,
    );
  await host.http("DELETE", path);
  throw new Refusal("unsupported", `OpenCode cannot fork from ${directory} to ${cwd}. Fork within one repository.`);
}
