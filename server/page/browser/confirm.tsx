import { signal } from "@preact/signals";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Plan } from "../../../registry/schemas/plans.ts";
import { someOf } from "../../../registry/text.ts";
import { counted } from "../../cli/words.ts";
import { ACTIONS } from "./actions.ts";
import { NoAnswer } from "./api.ts";
import { chosen } from "./fleet-state.ts";
import { Path } from "./parts.tsx";
import type { Subject } from "./subject.ts";

type PageAction = keyof typeof ACTIONS;

interface Question {
  action: PageAction;
  /** The waiting message, for `withdraw`. */
  turn?: number;
  /** Whose pane asked. */
  owner: Subject;
  plans: { agent: Subject; plan: Plan }[];
}

const MOST_LISTED = 200;

const question = signal<Question>();

/** Finds out what the action would touch, and asks the user about exactly that. */
export async function ask(
  action: PageAction,
  owner: Subject,
  { agents = [owner], turn }: { agents?: Subject[]; turn?: number } = {},
): Promise<void> {
  const pane = chosen.peek();
  const plans: Question["plans"] = [];
  for (const agent of agents) {
    const { agent_id, key } = agent.address;
    agent.said.value = undefined;
    await ACTIONS[action].plan(agent_id, { key, turn }).then(
      (plan) => plans.push({ agent, plan }),
      (error) => agent.refuse(error),
    );
  }
  if (plans.length && pane === chosen.peek()) question.value ??= { action, turn, owner, plans };
}

async function carryOut({ action, turn, owner, plans }: Question, fields: object): Promise<void> {
  for (const { agent, plan } of plans) {
    agent.said.value = { text: "Working on it…" };
    try {
      const { agent_id, key } = agent.address;
      agent.said.value = { text: await ACTIONS[action].run(agent_id, { key, turn }, plan, fields) };
    } catch (error) {
      agent.refuse(error instanceof NoAnswer ? "No answer came, so it is not known whether that was done." : error);
    }
  }
  if (action === "commit") owner.fields = plans.some(({ agent }) => agent.said.peek()?.refused) ? fields : {};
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
  const { action, owner, plans } = asked;
  const [{ agent, plan }] = plans as [Question["plans"][number]];
  const { agent_id: name } = owner.address;
  const whose = plans.length === 1 ? agent.address.agent_id : `${plans.length} agents of ${name}`;
  const [title, effect] = ACTIONS[action].ask(whose, plan);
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
          {plan.agents && <p>Busy now: {someOf(plan.agents, MOST_LISTED) || "none"}</p>}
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
              Branch <input name="branch" required autofocus defaultValue={owner.fields.branch ?? name} />
            </label>
            <label>
              Commit message{" "}
              <input name="message" placeholder="From the task and the reply" defaultValue={owner.fields.message} />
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
