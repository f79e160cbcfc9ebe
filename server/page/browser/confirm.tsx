import { signal } from "@preact/signals";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Plan } from "../../../registry/schemas/plans.ts";
import { oneLine } from "../../../registry/text.ts";
import { counted } from "../../cli/words.ts";
import { ACTIONS } from "./actions.ts";
import type { AgentState } from "./agent-state.ts";
import { NoAnswer } from "./api.ts";
import { chosenAgent } from "./fleet-state.ts";
import { Path } from "./parts.tsx";

type PageAction = keyof typeof ACTIONS;

interface Question {
  action: PageAction;
  /** The waiting message, for `withdraw`. */
  turn?: number;
  plans: { agent: AgentState; plan: Plan }[];
}

const MOST_LISTED = 200;

const question = signal<Question>();

/** Finds out what the action would touch, and asks the user about exactly that. */
export async function ask(action: PageAction, agents: AgentState[], turn?: number): Promise<void> {
  const chosen = chosenAgent.peek();
  const plans: Question["plans"] = [];
  for (const agent of agents) {
    agent.said.value = undefined;
    await ACTIONS[action].plan(agent.address.agent_id, { key: agent.key, turn }).then(
      (plan) => plans.push({ agent, plan }),
      (error) => agent.refuse(error),
    );
  }
  if (plans.length && chosen === chosenAgent.peek()) question.value ??= { action, turn, plans };
}

async function carryOut({ action, turn, plans }: Question, fields: object): Promise<void> {
  for (const { agent, plan } of plans) {
    agent.said.value = { text: "Working on it…" };
    try {
      const { agent_id, key } = agent.address;
      agent.said.value = { text: await ACTIONS[action].run(agent_id, { key, turn }, plan, fields) };
    } catch (error) {
      agent.refuse(error instanceof NoAnswer ? "No answer came, so it is not known whether that was done." : error);
    }
  }
}

function Files({ title, files }: { title: string; files: string[] }): VNode | null {
  if (files.length === 0) return null;
  return (
    <>
      <h3>
        {counted(files.length, "file")} {title}
      </h3>
      <ul>
        {files.slice(0, MOST_LISTED).map((file) => (
          <li key={file}>
            <Path path={file} />
          </li>
        ))}
        {files.length > MOST_LISTED && <li>and {files.length - MOST_LISTED} more</li>}
      </ul>
    </>
  );
}

function Dialog({ asked }: { asked: Question }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const { action, plans } = asked;
  const [{ agent, plan }] = plans as [Question["plans"][number]];
  const { agent_id, batch, task = "" } = agent.row.peek();
  const isOne = plans.length === 1;
  const [title, effect] = ACTIONS[action].ask(isOne ? agent_id : `${plans.length} agents of ${batch}`, plan);
  const all = (list: "files" | "merged" | "left" | "waiting"): string[] =>
    plans.flatMap(({ plan }) => plan[list] ?? []);
  const merged = new Set(all("merged"));
  const waiting = action === "withdraw" ? [] : all("waiting");
  return (
    <dialog
      ref={dialog}
      aria-labelledby="question"
      onClose={() => {
        question.value = undefined;
      }}
    >
      <form
        method="dialog"
        onSubmit={({ currentTarget }) => {
          const fields = [...new FormData(currentTarget)].filter(([, value]) => value);
          void carryOut(asked, Object.fromEntries(fields));
        }}
      >
        <h2 id="question">{title}</h2>
        <p>{effect}</p>
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
        <div class="touched" tabIndex={0}>
          {plan.message && <blockquote>{plan.message}</blockquote>}
          <Files title="already merged, which will change in your own files too" files={[...merged]} />
          <Files
            title={action === "commit" ? "will be committed" : "will change"}
            files={[...new Set(all("files"))].filter((file) => !merged.has(file))}
          />
          <Files title="will stay, as perhaps someone else's or not kept" files={all("left")} />
          {waiting.length > 0 && (
            <h3>
              {counted(waiting.length, "queued message")} will {action === "remove" ? "never run" : "run next"}
            </h3>
          )}
          {waiting.map((text, index) => (
            <blockquote key={index}>{text}</blockquote>
          ))}
        </div>
        {action === "commit" && (
          <>
            <label>
              Branch <input name="branch" required autofocus defaultValue={batch ?? agent_id} />
            </label>
            <label>
              Commit message <input name="message" defaultValue={isOne ? oneLine(task, 72) : ""} />
            </label>
          </>
        )}
        <footer>
          <button type="button" autofocus onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="primary">
            {ACTIONS[action].button}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

export function Confirm(): VNode | null {
  return question.value ? <Dialog asked={question.value} /> : null;
}
