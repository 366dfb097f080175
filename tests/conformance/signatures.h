#pragma once

// What the file from signatures.py is written in.

#include <tensor/tensor.h>

#include <concepts>

/// An argument of this type. It depends on `T`, so that a call that does not compile makes a concept false.
template <class Type, class T>
std::conditional_t<sizeof(T) != 0, Type, void> given();

/// A reference stays one, so that calls can be chained.
template <class Ours, class Theirs>
concept Serves = std::convertible_to<Ours, Theirs>;

#define ACCEPTS(text, call, ...)           \
  static_assert(                           \
      []<class T>(T) {                     \
        return requires {                  \
          { call } -> Serves<__VA_ARGS__>; \
        };                                 \
      }(0),                                \
      text)
