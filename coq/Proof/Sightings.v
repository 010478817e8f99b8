(** Each event of an execution has a description, and a goal about two descriptions rules out a
    situation for any two events that fit them ([pair_goal_sound]). *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Proof.Described Proof.Obligations Proof.ReadOnly.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

Lemma not_impossible : ~ Forall contradictory impossible.
Proof. intros H. now apply (Forall_inv H (Context (fun _ => 0) (fun _ _ => 0)) (fun _ => 0)). Qed.

Lemma Forall_each {A B} (P : B -> Prop) (f : A -> list B) l a : Forall P (flat_map f l) -> In a l -> Forall P (f a).
Proof. rewrite Forall_flat_map, Forall_forall. auto. Qed.

Lemma pairs_of_complete {A} (l : list A) a b : In a l -> In b l -> In (a, b) (pairs_of l) \/ In (b, a) (pairs_of l).
Proof.
  induction l as [| x l IH]; [contradiction|]. cbn [pairs_of]. rewrite !in_app_iff. intros InA InB.
  destruct InA as [-> | InA]; [left; left; now apply in_map|].
  destruct InB as [-> | InB]; [right; left; apply in_map; now right | tauto].
Qed.

Lemma lookup_in {A} s (l : list (site * A)) a : lookup s l = Some a -> In (s, a) l.
Proof.
  unfold lookup. destruct (find _ _) as [[other b]|] eqn:Found; [intros [= <-] | discriminate].
  now apply find_some in Found as [Found <-%Pos.eqb_eq].
Qed.

Lemma in_lookup {A} s (l : list (site * A)) a : In (s, a) l -> exists b, lookup s l = Some b.
Proof.
  intros Found. unfold lookup. destruct (find _ _) eqn:Missing; [simpl; eauto|].
  apply (find_none _ _ Missing) in Found. simpl in Found. now rewrite Pos.eqb_refl in Found.
Qed.

Lemma constants_of_sound c v e : forall l, constants_of e = Some l -> In (eval c v e) l.
Proof.
  induction e as [| | | | | | | test _ a IHa b IHb |]; try discriminate; simpl; intros l.
  - intros [= <-]. now left.
  - destruct (constants_of a), (constants_of b); try discriminate. intros [= <-].
    rewrite in_app_iff. destruct (truth _); auto.
Qed.

Lemma not_all_sound c v claims : ~ holds c v (not_all claims) -> Forall (holds c v) claims.
Proof.
  unfold not_all. intros Fails. enough (Open : Forall (holds c v) (filter (fun claim => negb (is_constant 1 claim)) claims)).
  - rewrite Forall_forall in *. intros claim Found. destruct (is_constant 1 claim) eqn:Trivial.
    + now rewrite (is_constant_eq _ _ Trivial).
    + apply Open, filter_In. now rewrite Trivial.
  - destruct (filter _ claims) as [| first rest]; [constructor|]. destruct (existsb _ _); [now destruct Fails|].
    apply holds_conjunction. rewrite holds_negation in Fails. unfold holds in *. lia.
Qed.

Section Execution.
  Variables (k : kernel) (X : execution).
  Hypothesis executed : executes X k.

  Local Notation L := (launch_of X).

  Definition log_of (t : thread) (log : list moment) : Prop := is_log (context_of L t) (body k) (trace X t) log.

  Lemma has_log t : exists log, log_of t log.
  Proof. destruct (threads_run _ _ executed t) as [now Runs]. eapply runs_logged, Runs. Qed.

  Lemma action_launched e a : action_at X e = Some a -> launched L (thread_of e).
  Proof. intros Action. apply (only_launched _ _ executed). intros Empty. unfold action_at in Action. rewrite Empty in Action. now destruct (index_of e). Qed.

  Variable V : view.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).

  Definition ghosts_of (t : thread) : list moment -> positive -> Z := ghosts (context_of L t) (update_of V).

  Lemma log_described t log : launched L t -> log_of t log ->
    map deed log = trace X t /\ described (context_of L t) (update_of V) (steps (description_of k V)) [] log.
  Proof.
    intros Launched Log. apply (describe_sound _ _ _ _ _ _ _ Log).
    pose proof thread_goals_hold as Goals. apply Forall_app, proj2 in Goals. rewrite Forall_map in Goals.
    revert Goals. apply Forall_impl. intros g Goal v Holds. apply (Goal (context_of L t) v), Forall_app.
    split; [assumption | apply one_thread_holds; [apply executed | assumption]].
  Qed.

  Lemma moment_action t past m rest : launched L t -> log_of t (past ++ m :: rest) ->
    action_at X (Event t (length past)) = Some (deed m) /\ faithful (context_of L t) m.
  Proof.
    intros Launched Log. split; [| now apply log_faithful, Forall_elt in Log].
    unfold action_at. simpl. rewrite <- (proj1 (log_described _ _ Launched Log)). apply map_nth_error.
    now rewrite nth_error_app2, Nat.sub_diag.
  Qed.

  Lemma action_moment e a log : action_at X e = Some a -> log_of (thread_of e) log ->
    exists past m rest, log = past ++ m :: rest /\ length past = index_of e /\ deed m = a.
  Proof.
    intros Action Log. pose proof (action_launched _ _ Action) as Launched. unfold action_at in Action.
    rewrite <- (proj1 (log_described _ _ Launched Log)), nth_error_map in Action.
    destruct (nth_error log _) as [m|] eqn:Nth; [injection Action as <- | discriminate].
    apply nth_error_split in Nth as (past & rest & -> & Length). eauto 6.
  Qed.

  (** * Stable loads *)

  Lemma stable_never_written s id bytes : lookup s (stable V) = Some (id, bytes) -> never_written X id.
  Proof.
    intros Stable%lookup_in w s' kind q offset n read written Action. destruct (has_log (thread_of w)) as [log Log].
    pose proof (action_launched _ _ Action) as Launched.
    destruct (action_moment _ _ _ Action Log) as (past & m & rest & -> & _ & Deed).
    destruct (proj2 (log_described _ _ Launched Log) _ _ _ eq_refl) as (d & v & Step & [Statement _ _ _]).
    apply (moment_action _ _ _ _ Launched), proj2 in Log. unfold faithful in Log. rewrite Deed in Log.
    destruct Log as ([] & Access & _ & Target & _). simpl in Target. subst target.
    pose proof thread_goals_hold as Goals. apply Forall_app, proj1 in Goals.
    destruct (existsb _ _) eqn:Writes in Goals; [now apply not_impossible in Goals|].
    destruct (is_read kind) eqn:Reads; [now destruct kind|].
    apply not_true_iff_false in Writes. destruct Writes. apply existsb_exists. exists d. split; [assumption|].
    unfold writes_stable. rewrite Statement, Access, Reads. apply existsb_exists. eexists. split; [eassumption | apply Z.eqb_refl].
  Qed.

  Definition recalls (ghost : positive -> Z) : Prop :=
    forall s id bytes, lookup s (stable V) = Some (id, bytes) ->
      (ghost (last_offset s) = 0 /\ ghost (last_value s) = 0) \/
      exists offset, ghost (last_offset s) = 2 * offset + 1 /\ found_at L id offset bytes (ghost (last_value s)).

  Lemma stable_load_inv s statement x offset : stable_load V s statement = Some (x, offset) ->
    exists id bytes q, lookup s (stable V) = Some (id, bytes) /\ statement = Load s x (Access (Global id) offset bytes q).
  Proof.
    destruct statement as [| | | | | s' y [[id| |] at_ bytes q] | | | | | | | | |]; try discriminate. simpl.
    destruct (Pos.eqb_spec s' s) as [->|], (lookup s _) as [[id' bytes']|]; try discriminate.
    destruct (Z.eqb_spec id id') as [->|], (Z.eqb_spec bytes bytes') as [->|]; try discriminate. intros [= -> ->]. eauto.
  Qed.

  Lemma log_recalls t past : launched L t -> forall rest, log_of t (past ++ rest) -> recalls (ghosts_of t past).
  Proof.
    intros Launched. induction past as [| m past IH] using rev_ind; intros rest Log s id bytes Stable; [now left|].
    rewrite <- app_assoc in Log. unfold ghosts_of. rewrite ghosts_last. unfold advance. cbn [update_of last_offset last_value].
    destruct (stable_load V s (doing m)) as [[x offset]|] eqn:Loads; [right | exact (IH _ Log _ _ _ Stable)].
    apply stable_load_inv in Loads as (id' & bytes' & q & Stable' & Doing). rewrite Stable in Stable'. injection Stable' as <- <-.
    destruct (moment_action _ _ _ _ Launched Log) as [Action Faithful]. unfold faithful in Faithful. rewrite Doing in Faithful.
    exists (eval (context_of L t) (get (on_entry m)) offset). cbn [option_map fst snd eval apply_binary]. split.
    - do 2 f_equal. apply rename_eval. now intros [].
    - destruct (deed m); try discriminate; [| now destruct Faithful as (? & ? & ? & ? & ? & _)].
      destruct Faithful as (a & [= <- <- <-] & -> & -> & -> & -> & -> & Fits).
      eapply reads_initial; eauto using stable_never_written.
  Qed.

  (** * Sightings *)

  (** After [past], thread [t] did [m], which [d] describes under [v]. *)
  Record sighting (t : thread) (past : list moment) (m : moment) (d : description) (v : valuation) : Prop := {
    is_step : In d (steps (description_of k V));
    is_described :> describes (context_of L t) (update_of V) d v past m;
    is_faithful : faithful (context_of L t) m;
    is_recalled : recalls (ghosts_of t past)
  }.

  Lemma sighted t past m rest : launched L t -> log_of t (past ++ m :: rest) -> exists d v, sighting t past m d v.
  Proof.
    intros Launched Log. destruct (proj2 (log_described _ _ Launched Log) _ _ _ eq_refl) as (d & v & Step & Describes).
    exists d, v. split; eauto using log_recalls. eapply moment_action; eassumption.
  Qed.

  Lemma sighted_term t past m d v e term : sighting t past m d v -> term_of (earlier d) e = Some term ->
    eval (context_of L t) v term = eval (context_of L t) (get (on_entry m)) e.
  Proof. intros [_ [_ _ Terms _] _ _]. eapply term_of_eval, Terms. Qed.

  (** * Two threads *)

  Variables t u : thread.

  Lemma equal_holds v w a b : jointly L t u v w (equal a b) <-> eval (context_of L t) v a = eval (context_of L u) w b.
  Proof.
    assert (Plain : jointly L t u v w (Binary OEq (of_second b) (of_first a)) <->
                    eval (context_of L t) v a = eval (context_of L u) w b).
    { unfold jointly. rewrite holds_eq, of_first_eval, of_second_eval. now split. }
    unfold equal. pose proof (constants_of_sound (context_of L t) v a) as A. pose proof (constants_of_sound (context_of L u) w b) as B.
    destruct (constants_of a) as [xs|]; [| exact Plain]. specialize (A _ eq_refl).
    destruct (constants_of b) as [ys|]; [specialize (B _ eq_refl) | now destruct xs as [| ? []]].
    assert (Listed : jointly L t u v w (if existsb (fun x => existsb (Z.eqb x) ys) xs then Binary OEq (of_second b) (of_first a) else Const 0)
                     <-> eval (context_of L t) v a = eval (context_of L u) w b).
    { destruct (existsb _ xs) eqn:Common; [exact Plain|]. split; [now intros [] | intros Equal].
      apply not_true_iff_false in Common. destruct Common. apply existsb_exists. eexists. split; [exact A|].
      apply existsb_exists. eexists. split; [exact B | now apply Z.eqb_eq]. }
    destruct xs as [| x []], ys as [| y []]; try exact Listed.
    destruct A as [<- | []], B as [<- | []]. unfold jointly, holds. simpl. now rewrite b2z_nonzero, Z.eqb_eq.
  Qed.

  Section Ghost.
    Variables (v w : valuation) (a b : terms) (r r' : registers) (ghost ghost' : positive -> Z).
    Hypothesis first_right : denotes (context_of L t) v a (store_of r ghost).
    Hypothesis second_right : denotes (context_of L u) w b (store_of r' ghost').

    Lemma equal_ghost_supposed g : ghost g = ghost' g -> jointly L t u v w (if_known 1 equal (ghost_term g a) (ghost_term g b)).
    Proof.
      intros Equal. destruct (ghost_term g a) eqn:A, (ghost_term g b) eqn:B; try discriminate.
      apply equal_holds. now rewrite (first_right _ _ A), (second_right _ _ B).
    Qed.

    Lemma equal_ghost_shown g : jointly L t u v w (if_known 0 equal (ghost_term g a) (ghost_term g b)) -> ghost g = ghost' g.
    Proof.
      destruct (ghost_term g a) eqn:A, (ghost_term g b) eqn:B; try now intros [].
      simpl. now rewrite equal_holds, (first_right _ _ A), (second_right _ _ B).
    Qed.

    Lemma equal_loads_hold : recalls ghost -> recalls ghost' -> Forall (jointly L t u v w) (equal_loads V a b).
    Proof.
      intros First Second. unfold equal_loads. rewrite Forall_map, Forall_forall. intros [s entry] [[id bytes] Stable]%in_lookup.
      unfold jointly, holds. cbn [eval apply_binary]. rewrite b2z_nonzero, orb_true_iff, !truth_spec.
      destruct (Z.eq_dec (ghost (last_offset s)) (ghost' (last_offset s))) as [Same | Other].
      - right. apply equal_ghost_supposed.
        destruct (First _ _ _ Stable) as [[] | (x & ? & A)], (Second _ _ _ Stable) as [[] | (y & ? & B)]; try lia.
        replace y with x in B by lia. eapply found_at_unique; eassumption.
      - left. apply holds_negation. now intros Same%equal_ghost_shown.
    Qed.
  End Ghost.

  Variable setting : list expr.
  Hypothesis situated : situates L t u setting.

  Lemma first_facts past m a v w : sighting t past m a v -> Forall (jointly L t u v w) (map of_first (facts (later a))).
  Proof.
    intros [_ [_ Facts _ _] _ _]. rewrite Forall_map. revert Facts. apply Forall_impl.
    intros e. unfold jointly, holds. now rewrite of_first_eval.
  Qed.

  Theorem pair_goal_sound supposed past m a v past' m' b w :
    Forall contradictory (pair_goal V setting supposed a b) -> sighting t past m a v -> sighting u past' m' b w ->
    ~ Forall (jointly L t u v w) supposed.
  Proof.
    unfold pair_goal. intros Goal First Second Supposed. destruct (existsb _ supposed) eqn:Trivial.
    - apply existsb_exists in Trivial as (e & Found & ->%is_constant_eq). rewrite Forall_forall in Supposed. now apply (Supposed _ Found).
    - apply (Forall_inv Goal (context_of L t) (joint (context_of L u) v w)). rewrite !Forall_app.
      repeat split; [assumption | | eapply first_facts, First | | apply situated].
      + eapply equal_loads_hold; [apply First | apply Second | apply First | apply Second].
      + destruct Second as [_ [_ Facts _ _] _ _]. rewrite Forall_map. revert Facts. apply Forall_impl.
        intros e. unfold holds. now rewrite of_second_eval.
  Qed.

  Definition slots_agree (past past' : list moment) : Prop :=
    forall i, In i (slots V) -> ghosts_of t past (slot i) = ghosts_of u past' (slot i).

  Corollary in_one_phase_sound supposed past m a v past' m' b w :
    Forall contradictory (in_one_phase V setting supposed a b) -> sighting t past m a v -> sighting u past' m' b w ->
    slots_agree past past' -> ~ Forall (jointly L t u v w) supposed.
  Proof.
    intros Goal First Second Agree Supposed. apply (pair_goal_sound _ _ _ _ _ _ _ _ _ Goal First Second), Forall_app.
    split; [| assumption]. unfold equal_slots. rewrite Forall_map, Forall_forall. intros i Slot.
    eapply equal_ghost_supposed; [apply First | apply Second | now apply Agree].
  Qed.
End Execution.
