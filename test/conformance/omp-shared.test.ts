import { conformance } from "./suite.ts";

conformance("omp in a shared process", "omp", { company: true });
