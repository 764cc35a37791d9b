schema_version: "1.1"
name: card
runs: 1
context: {scaffold_script: setup.sh}
execution: {prompt: Write a card.}
graders:
  - {name: written, type: regex, pattern: Hello, target: {source: file, path: card.txt}}
