// Checks that Grafana's parser accepts each query.
//
// usage: node parse-queries.js traceql|logql QUERY…

import assert from "node:assert/strict";

const [language, ...queries] = process.argv.slice(2);
const { parser } = await import(`@grafana/lezer-${language}`);
for (const query of queries) {
  parser.parse(query).iterate({ enter: (node) => assert(!node.type.isError, `at ${node.from} of ${query}`) });
}
console.log(`parsed ${queries.length}`);
