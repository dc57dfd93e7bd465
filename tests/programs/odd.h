// A name with all that XML, the protocol, a shell or a terminal might take for more than text.
#define ODD "<&\"$#*}' \033[J\n\377"
