echo "the guests" > names.txt
