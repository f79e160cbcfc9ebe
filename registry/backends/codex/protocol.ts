import type { ClientRequest } from "codex-protocol";
import type * as v2 from "codex-protocol/v2";

// `codex-protocol` is the output of the pinned Codex's `app-server generate-ts`, made when the tests' packages are
// installed. Only types come from it, so nothing needs it at run time.

export type Method = ClientRequest["method"];
export type ParamsOf<M extends Method> = Extract<ClientRequest, { method: M }>["params"];

/** The generator does not say which answer belongs to which request. These are the answers that deleg8 reads. */
interface CodexAnswers {
  "account/read": v2.GetAccountResponse;
  "config/read": v2.ConfigReadResponse;
  "hooks/list": v2.HooksListResponse;
  "mcpServerStatus/list": v2.ListMcpServerStatusResponse;
  "model/list": v2.ModelListResponse;
  "thread/list": v2.ThreadListResponse;
}
export type AnswerTo<M extends Method> = M extends keyof CodexAnswers ? CodexAnswers[M] : unknown;
