import { conformance } from "./suite.ts";

conformance("omp", "omp");
