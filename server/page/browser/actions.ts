import { messageOf } from "../../../registry/refusal.ts";
import type { Files, StoppedAgent } from "../../../registry/schemas/results.ts";
import { counted, dotted } from "../../cli/words.ts";
import { call } from "./api.ts";
import { byId, fill } from "./dom.ts";
import { refreshPane } from "./pane.ts";

const SAID_MS = 6000;

const said = byId("said");
const dialog = byId<HTMLDialogElement>("confirm");
const message = byId<HTMLTextAreaElement>("message");
const mode = byId<HTMLSelectElement>("mode");
let fading = 0;

/** An error stays until it is clicked or the next button is used. */
function say(text: string, isError = false): void {
  clearTimeout(fading);
  fill(said, text).className = isError ? "bad" : "";
  if (!isError) fading = setTimeout(() => fill(said), SAID_MS);
}

async function act<Result>(operation: string, input: object, report: (result: Result) => string): Promise<void> {
  try {
    say(report(await call<Result>(`page ${operation}`, input)));
  } catch (error) {
    say(messageOf(error), true);
  }
  refreshPane();
}

const moved =
  (verb: string) =>
  ({ files, note }: Files): string =>
    note ?? `${verb} ${counted(files.length, "file")}.`;

function removed({ agent_id, branch }: StoppedAgent): string {
  return dotted(`Removed ${agent_id}`, branch && `its unmerged work is on the branch ${branch}`);
}

/** By the button's id: what to ask, and what to do then. */
const ACTIONS: Record<string, [question: string, run: (agent_id: string) => Promise<void>]> = {
  stop: [
    "End the turn of %? It keeps its edits and its conversation.",
    (agent_id) => act("stop", { agent_id, remove: false }, () => `Stopped ${agent_id}.`),
  ],
  merge: ["Bring the work of % into the working tree?", (agent_id) => act("merge", { agent_id }, moved("Merged"))],
  undo: [
    "Put back the files that % changed in its last turn?",
    (agent_id) => act("undo", { agent_id }, moved("Put back")),
  ],
  remove: [
    "Stop % and remove it? Its edits stay, and its transcript goes.",
    (agent_id) => act("stop", { agent_id }, removed),
  ],
};

async function send(agent_id: string): Promise<void> {
  if (message.readOnly) return;
  message.readOnly = true;
  const input = { agent_id, message: message.value, mode: mode.hidden ? "queue" : mode.value, background: true };
  await act("send", input, () => {
    message.value = "";
    return `Sent to ${agent_id}.`;
  });
  message.readOnly = false;
}

export function startActions(selected: () => string): void {
  for (const [id, [question, run]] of Object.entries(ACTIONS)) {
    byId(id).onclick = () => {
      const name = selected();
      fill(byId("question"), question.replace("%", name));
      fill(byId("yes"), byId(id).textContent).onclick = () => {
        dialog.close();
        void run(name);
      };
      dialog.showModal();
    };
  }
  byId("no").onclick = () => dialog.close();
  said.onclick = () => fill(said);
  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    void send(selected());
  };
  message.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    message.form?.requestSubmit();
  };
}
