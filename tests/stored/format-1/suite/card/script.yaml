with:
  turns:
    - {call: Write, input: {file_path: card.txt, content: Hello}}
    - say: Done.
