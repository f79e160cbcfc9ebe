import type { VNode } from "preact";
import type { AgentState } from "./agent-state.ts";

/** What goes with the message besides its text. A click takes it off. */
function Extra({ text, remove }: { text: string; remove(): void }): VNode {
  return (
    <button type="button" class="extra" title="Take this off the message" onClick={remove}>
      {text} <span aria-hidden="true">×</span>
    </button>
  );
}

export function Composer({ agent }: { agent: AgentState }): VNode {
  const { agent_id, state, needs, outcome, removed, turn, over_budget } = agent.row.value;
  const { text, allow = [], sync, usd = "" } = agent.draft.value;
  const isOverBudget = state !== "running" && (outcome === "over_budget" || over_budget || usd);
  const label = removed ? `${agent_id} has been removed` : `${needs === "question" ? "Answer" : "Message"} ${agent_id}`;
  const submit = (event: Event): void => {
    event.preventDefault();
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
        {isOverBudget && (
          <label>
            New budget in ${" "}
            <input
              type="number"
              min="0"
              step="any"
              value={usd}
              onInput={({ currentTarget }) => agent.edit({ usd: currentTarget.value })}
            />
          </label>
        )}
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
