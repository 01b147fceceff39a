/* Short uses of the library that between them touch every feature, and that hold whatever is refused. */
#ifndef TESTS_STRESS_FAULTS_SCENARIOS_H
#define TESTS_STRESS_FAULTS_SCENARIOS_H

struct scenario {
    const char *name;
    void (*play)(void);
};

/* The last has no name. */
extern const struct scenario scenarios[];

/* Plays one, and dies unless each accepted job ended once and no other job was touched. */
void play_scenario(const struct scenario *scenario);

#endif
