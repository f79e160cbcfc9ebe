import type { ComponentChild, VNode } from "preact";
import { dotted } from "../../cli/words.ts";
import type { AgentState } from "./agent-state.ts";
import { CheckView, DoubtView, Path, Refused } from "./parts.tsx";
import { problemText, spaced } from "./wording.ts";

function Group({ title, items = [] }: { title: string; items?: ComponentChild[] }): VNode | null {
  const filled = items.filter(Boolean);
  if (filled.length === 0) return null;
  return (
    <section>
      <h3>{title}</h3>
      <ul>
        {filled.map((item, index) => (
          <li key={index}>{item}</li>
        ))}
      </ul>
    </section>
  );
}

/** What deleg8 itself knows of the last turn. */
export function EvidenceTab({ agent }: { agent: AgentState }): VNode | null {
  if (!agent.details.value) return null;
  const { agent: view, problem, refusals, file_states } = agent.details.value;
  const files = view.changed_files?.map((file, index) => (
    <span key={file}>
      <Path path={file} /> <span class="tag">{file_states[index]}</span>
    </span>
  ));
  const tasks = view.tasks?.map(({ label, status, note }) => dotted(label, spaced(status), note));
  const locks = view.locks?.map(({ pattern, holder, waiting }) =>
    dotted(pattern, `held by ${holder}`, waiting.length && `next: ${waiting.join(", ")}`),
  );
  const checks = view.checks?.map((check, index) => (
    <CheckView key={index} agent={agent} id={`check ${index}`} check={check} />
  ));
  return (
    <div id="evidence">
      <Group title="Error" items={[problem && problemText(problem)]} />
      <Group title="Warnings" items={[view.fallback, ...(view.warnings ?? [])]} />
      <Group
        title="Doubts"
        items={view.doubts?.flatMap((doubt) => [
          <DoubtView key={doubt.kind} agent={agent} doubt={doubt} />,
          doubt.output && <pre key="output">{doubt.output}</pre>,
        ])}
      />
      <Group title="Landing" items={[view.merge]} />
      <Group title="Checks" items={checks} />
      <Group
        title="Refusals"
        items={refusals?.map((refusal) => <Refused key={refusal.cause} agent={agent} {...refusal} />)}
      />
      <Group title="Changed files" items={[...(files ?? []), view.note]} />
      <Group
        title="Changed, perhaps by someone else"
        items={view.unattributed_files?.map((file) => <Path key={file} path={file} />)}
      />
      <Group title="Sub-tasks" items={tasks} />
      <Group title="Locks" items={locks} />
      <Group title="Messages" items={view.messages} />
      <Group title="Works in" items={[view.cwd && <Path path={view.cwd} />]} />
    </div>
  );
}
