import type { Expected, Plan } from "../../../registry/schemas/plans.ts";
import type { HasDryRun, InputOf, ResultOf } from "../../catalog.ts";
import { counted } from "../../cli/words.ts";
import { change, dryRun } from "./api.ts";
import type { Notice } from "./subject.ts";
import { problemText } from "./wording.ts";

/** The buttons that ask first. Each is one tool: its dry run fills the dialog, and its version guards the real call. */

interface Action {
  button: string;
  /** The question, and what follows from it. */
  ask(name: string, plan: Plan): [title: string, effect: string];
  plan(agent_id: string, expect: Expected): Promise<Plan>;
  /** Gives what happened, in words. `fields` are those of the dialog's form. */
  run(agent_id: string, expect: Expected, plan: Plan, fields: object): Promise<Notice>;
}

function calling<Name extends HasDryRun>(
  tool: Name,
  input: Omit<InputOf<Name>, "agent_id">,
  tell: (result: ResultOf<Name>, plan: Plan, fields: { branch?: string }) => string | Notice,
): Pick<Action, "plan" | "run"> {
  const inputFor = (agent_id: string, fields = {}): InputOf<Name> =>
    ({ ...input, ...fields, agent_id }) as InputOf<Name>;
  return {
    plan: (agent_id, expect) => dryRun(tool, inputFor(agent_id), expect),
    async run(agent_id, expect, plan, fields) {
      const result = await change(tool, inputFor(agent_id, fields), { ...expect, version: plan.version });
      const told = tell(result, plan, fields);
      return typeof told === "string" ? { text: told } : told;
    },
  };
}

const endTurn = calling("stop", { remove: false }, (result, { turn, waiting }) => {
  if ("outcome" in result && result.outcome !== "aborted")
    return `Nothing was stopped: the turn had just ended, as ${result.outcome}.`;
  if (!turn) return "The message was withdrawn, and never ran.";
  return `Turn ${turn} was stopped.${waiting?.length ? " The next message goes ahead." : ""}`;
});

const merge = calling("merge", {}, ({ files = [], commit, note = "", agents }, plan, { branch }) => {
  if (agents) {
    // The dialog has named those that are left out.
    const refusals = agents.flatMap(({ agent_id, refusal }) =>
      refusal && plan.agents?.includes(agent_id) ? { ...refusal, agent_id, text: problemText(refusal) } : [],
    );
    const text = note ? `${note}${branch ? ` The branch is ${branch}.` : ""}` : "Nothing was merged.";
    return { text, refused: refusals.length > 0, refusals };
  }
  if (files.length === 0) return note;
  const what = counted(files.length, "file");
  return `${commit ? `Committed ${what} to ${branch}, as ${commit.slice(0, 10)}` : `Merged ${what}`}. ${note}`.trim();
});

export const ACTIONS = {
  stop: {
    button: "Stop",
    ask: (name, { turn }) =>
      turn
        ? [`Stop turn ${turn} of ${name}?`, "It keeps its edits and its conversation."]
        : [`Call off the waiting turn of ${name}?`, "This message will not run."],
    ...endTurn,
  },
  stopBatch: {
    button: "Stop",
    ask: (name) => [`Stop every agent of ${name}?`, "They keep their edits and their conversations."],
    ...calling("stop", { remove: false }, (result) =>
      "agents" in result && result.agents.some(({ error }) => error)
        ? result.agents.map(({ agent_id, error = "stopped" }) => `${agent_id}: ${error}`).join("\n")
        : "Stopped.",
    ),
  },
  withdraw: {
    button: "Withdraw",
    ask: (name) => [`Withdraw this message to ${name}?`, "It will not run."],
    ...endTurn,
  },
  remove: {
    button: "Remove",
    ask: (name, { turn }) => [
      turn ? `Stop turn ${turn} of ${name}, and remove it?` : `Remove ${name}?`,
      "Its transcript goes. Its edits stay: unmerged work and stashes go to branches, and ignored files are set aside.",
    ],
    ...calling("stop", {}, (result) =>
      "dropped" in result && result.dropped
        ? `Removed. ${counted(result.dropped, "waiting message")} never ran.`
        : "Removed.",
    ),
  },
  merge: {
    button: "Merge",
    ask: (name) => [`Merge the work of ${name}?`, "It comes into your files, uncommitted."],
    ...merge,
  },
  commit: {
    button: "Commit",
    ask: (name) => [`Merge the work of ${name} to a branch?`, "Your files stay as they are, and nothing is pushed."],
    ...merge,
  },
  undo: {
    button: "Undo",
    ask: (name, { turn, earlier }) => [
      `Undo turn ${turn} of ${name}?`,
      `${earlier ? "That is not its last turn: no later one has changes to take back. " : ""}Redo brings it back.`,
    ],
    ...calling("undo", {}, ({ turn, files }) =>
      files.length ? `Undid turn ${turn}: ${counted(files.length, "file")}.` : "Nothing was changed.",
    ),
  },
  redo: {
    button: "Redo",
    ask: (name, { turn }) => [`Bring back turn ${turn} of ${name}?`, "This takes the last undo back."],
    ...calling(
      "undo",
      { redo: true },
      ({ turn, files }) => `Brought turn ${turn} back: ${counted(files.length, "file")}.`,
    ),
  },
} satisfies Record<string, Action>;
