// Macros that other people's headers define, in the forms that they have there.
#pragma once
#pragma GCC system_header

// windows.h and MFC
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define near
#define far
#define pascal
#define cdecl
#define small char
#define hyper long long
#define interface struct
#define new DEBUG_NEW
#define IN
#define OUT
#define OPTIONAL
#define CONST const
#define VOID void
#define ERROR 0
#define DELETE 0x10000L
#define TRUE 1
#define FALSE 0
#define INFINITE 0xFFFFFFFF
#define Yield()
#define GetObject GetObjectW
#define CreateFile CreateFileW
#define LoadImage LoadImageW
#define RGB(r, g, b) ((r) | (g) << 8 | (b) << 16)

// Xlib
#define Status int
#define Bool int
#define True 1
#define False 0
#define Complex 0
#define None 0L
#define Success 0
#define Always 2
#define Complex 0
#define Convex 2
#define Above 0
#define Below 1
#define Opposite 4
#define Unsorted 0
#define Expose 12
#define BadValue 2
#define GrayScale 1
#define CurrentTime 0L
#define index(s, c) (strchr((s), (c)))

// Qt
#define slots
#define signals public
#define emit
#define foreach(variable, container) for (variable : container)
#define forever for (;;)

// Unreal, Godot, raylib and other engines
#define check(condition) engine_assert(condition)
#define checkf(condition, ...) engine_assert(condition)
#define verify(condition) engine_assert(condition)
#define ensure(condition) engine_assert(condition)
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define TEXT(x) u##x
#define PI 3.1415926535897932F
#define EPSILON 0.000001F
#define RED engine_color(230, 41, 55)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define Min(a, b) ((a) < (b) ? (a) : (b))
#define Max(a, b) ((a) > (b) ? (a) : (b))
#define Abs(x) ((x) < 0 ? -(x) : (x))
#define Clamp(x, low, high) Min(Max(x, low), high)
#define Assert(condition) engine_assert(condition)
#define Error(...) engine_error(__VA_ARGS__)
#define Log(...) engine_log(__VA_ARGS__)
#define clamp(x, low, high) Clamp(x, low, high)
#define lerp(a, b, t) ((a) + ((b) - (a)) * (t))
#define sign(x) ((x) < 0 ? -1 : 1)
#define square(x) ((x) * (x))
#define swap(a, b) engine_swap(a, b)

// Apple's headers, whose check and verify are above
#define require(condition, label) apple_require(condition, label)
#define nil nullptr
#define Nil nullptr
#define YES 1
#define NO 0

// Arduino, and vendors' headers for boards
#define abs(x) ((x) > 0 ? (x) : -(x))
#define round(x) ((x) >= 0 ? (long)((x) + 0.5) : (long)((x) - 0.5))
#define sq(x) ((x) * (x))
#define constrain(x, low, high) Clamp(x, low, high)
#define radians(x) ((x) * DEG_TO_RAD)
#define degrees(x) ((x) * RAD_TO_DEG)
#define bit(b) (1UL << (b))
#define word(...) makeWord(__VA_ARGS__)
#define interrupts() sei()
#define F(text) flash_string(text)
#define HIGH 1
#define LOW 0
#define INPUT 0
#define OUTPUT 1
#define DEFAULT 1
#define CHANGE 1
#define DEC 10
#define HEX 16
#define A0 14
#define A1 15
#define D0 0
#define D1 1
#define B0 0
#define B1 1
#define B10 2
#define RNG ((Peripheral*)0x50060800)
#define CRC ((Peripheral*)0x40023000)
#define noinline __attribute__((noinline))

// complex.h and curses.h
#define I _Complex_I
#define border(a, b, c, d, e, f, g, h) wborder(stdscr, a, b, c, d, e, f, g, h)
#define box(window, v, h) wborder(window, v, v, h, h, 0, 0, 0, 0)
#define clear() wclear(stdscr)
#define erase() werase(stdscr)
#define move(y, x) wmove(stdscr, y, x)
#define timeout(delay) wtimeout(stdscr, delay)
