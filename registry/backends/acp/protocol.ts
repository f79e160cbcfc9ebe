import { z } from "zod";

export const SessionState = z.object({ sessionId: z.string().optional() });
