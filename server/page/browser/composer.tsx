import type { VNode } from "preact";
import type { Budget } from "../../../registry/schemas/options.ts";
import type { AgentState } from "./agent-state.ts";
import { focusMessage } from "./parts.tsx";
import type { Subject } from "./subject.ts";

/** What goes with the message besides its text. A click takes it off. */
function Extra({ text, remove }: { text: string; remove(): void }): VNode {
  return (
    <button type="button" class="extra" title="Take this off the message" onClick={remove}>
      {text} <span aria-hidden="true">×</span>
    </button>
  );
}

const UNITS = { usd: "$", tokens: "tokens" };

/** One field for each limit of a budget that is used up. A limit that is not typed over stays. */
export function BudgetFields({ subject: { budget }, usedUp }: { subject: Subject; usedUp: Budget }): VNode {
  const field = (unit: keyof Budget): VNode => (
    <label key={unit}>
      New budget in {UNITS[unit]}{" "}
      <input
        type="number"
        min="0"
        step="any"
        placeholder={`${usedUp[unit]}`}
        defaultValue={`${budget.peek()?.[unit] ?? ""}`}
        onInput={({ currentTarget }) => {
          budget.value = { ...usedUp, ...budget.value, [unit]: currentTarget.valueAsNumber || usedUp[unit] };
        }}
      />
    </label>
  );
  return <>{(Object.keys(usedUp) as (keyof Budget)[]).map(field)}</>;
}

export function Composer({ agent }: { agent: AgentState }): VNode {
  const { agent_id, state, needs, removed, turn, used_up } = agent.row.value;
  const { text, allow = [], sync } = agent.draft.value;
  const label = removed ? `${agent_id} has been removed` : `${needs === "question" ? "Answer" : "Message"} ${agent_id}`;
  const submit = (event: Event): void => {
    event.preventDefault();
    focusMessage();
    if (!removed) void agent.send();
  };
  return (
    <form id="composer" onSubmit={submit}>
      <div class="extras">
        {allow.map((entry) => (
          <Extra
            key={entry}
            text={`Allow ${entry}`}
            remove={() => agent.edit({ allow: allow.filter((other) => other !== entry) })}
          />
        ))}
        {sync && <Extra text="Sync with your files first" remove={() => agent.edit({ sync: undefined })} />}
        {used_up && state !== "running" && <BudgetFields subject={agent} usedUp={used_up} />}
      </div>
      <textarea
        id="message"
        rows={1}
        data-key="m"
        placeholder={label}
        aria-label={label}
        value={text}
        readOnly={agent.sending.value}
        onInput={({ currentTarget }) => agent.edit({ text: currentTarget.value })}
        onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && submit(event)}
      />
      {state === "running" && !removed && (
        <select
          aria-label="While it runs"
          value={agent.mode.value}
          onChange={({ currentTarget: { value: name } }) =>
            agent.edit({ mode: name === "steer" || name === "interrupt" ? { name, turn } : undefined })
          }
        >
          <option value="queue">Queue</option>
          <option value="steer">Steer</option>
          <option value="interrupt">Interrupt</option>
        </select>
      )}
      <button type="submit" class="primary" disabled={Boolean(removed) || !text.trim()}>
        Send
      </button>
    </form>
  );
}
