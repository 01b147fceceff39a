/* Results as exceptions. A wait that runs out of time is not an error: it returns false. */
#ifndef RINGPOOL_RESULT_HPP
#define RINGPOOL_RESULT_HPP

#include <ringpool/result.h>

#include <stdexcept>

namespace rp
{

class error : public std::runtime_error
{
  public:
    /* With no message, what() describes the code. */
    explicit error(int code, const char *message = nullptr)
        : std::runtime_error(message ? message : rp_strerror(code)), code_(code)
    {
    }

    /* An RP_E constant, or a result of the program's own. */
    int code() const noexcept
    {
        return code_;
    }

  private:
    int code_;
};

namespace detail
{

/* It is out of line so that a successful call pays for one comparison only. */
[[noreturn, gnu::cold, gnu::noinline]] inline void fail(int result)
{
    throw error(result);
}

inline void check(int result)
{
    if (result != RP_OK)
        fail(result);
}

/* Returns false if the call ran out of time or had none, and throws on any other failure. */
inline bool in_time(int result)
{
    if (result == RP_ETIMEDOUT || result == RP_EFULL)
        return false;
    check(result);
    return true;
}

} // namespace detail
} // namespace rp

#endif
