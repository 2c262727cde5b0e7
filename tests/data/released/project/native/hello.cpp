#include <cstdio>
int main(int, char** words) { std::printf("hello %s %d\n", words[1], NUMBER); }
