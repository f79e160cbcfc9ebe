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
  subject: Subject;
  plan: Plan;
}

const MOST_LISTED = 200;

const question = signal<Question>();

/** Finds out what the action would touch, and asks the user about exactly that. */
export async function ask(action: PageAction, subject: Subject, turn?: number): Promise<void> {
  const pane = chosen.peek();
  const { agent_id, key } = subject.address;
  subject.said.value = undefined;
  try {
    const plan = await ACTIONS[action].plan(agent_id, { key, turn });
    if (pane === chosen.peek()) question.value ??= { action, turn, subject, plan };
  } catch (error) {
    subject.refuse(error);
  }
}

async function carryOut({ action, turn, subject, plan }: Question, fields: object): Promise<void> {
  const { agent_id, key } = subject.address;
  subject.said.value = { text: "Working on it…" };
  try {
    subject.said.value = await ACTIONS[action].run(agent_id, { key, turn }, plan, fields);
  } catch (error) {
    subject.refuse(error instanceof NoAnswer ? "No answer came, so it is not known whether that was done." : error);
  }
  if (action === "commit") subject.fields = subject.said.peek()?.refused ? fields : {};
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
  const { action, subject, plan } = asked;
  const { agent_id: name } = subject.address;
  const [title, effect] = ACTIONS[action].ask(name, plan);
  const { files = [], left = [], agents, left_out = [] } = plan;
  const merged = new Set(plan.merged);
  const waiting = action === "withdraw" ? [] : (plan.waiting ?? []);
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
          {agents && (
            <p>
              {counted(agents.length, "agent")}: {someOf(agents, MOST_LISTED)}
            </p>
          )}
          {left_out.length > 0 && <p>Left out, as unfinished, doubted or rejected: {someOf(left_out, MOST_LISTED)}</p>}
          <Files title="already merged, which will change in your own files too" files={[...merged]} />
          <Files
            title={action === "commit" ? "will be committed" : "will change"}
            files={files.filter((file) => !merged.has(file))}
          />
          <Files title="will stay, as perhaps someone else's or not kept" files={left} />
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
              Branch <input name="branch" required autofocus defaultValue={subject.fields.branch ?? name} />
            </label>
            <label>
              Commit message{" "}
              <input name="message" placeholder="From the task and the reply" defaultValue={subject.fields.message} />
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
